"""Random FASTA files with all the oddities that BLAST+ accepts."""

TITLES = [
    *(b"", b"", b" ", b"plain", b"7", b"  indented words", b"?_escaped mark"),
    *(b"chr1:101-200", b"chr1:c200-101 reverse", b"chr1:200-101", b"otu;size=3;", b"a,b c,d"),
    *(
        b"tab\tafter it",
        b"one title\x01another one",
        b"signs <b> & \"c\" \\ 'd'",
        b"like Query= # BLASTN 2.12.0+",
    ),
    *(
        "utf β-lactamase".encode(),
        "latin Müller".encode("latin-1"),
        b"mods [organism=Mus]",
        b"long" + b" title" * 200,
    ),
]
# Under -parse_deflines, these would be taken for each other.
CLASHING_TITLES = [b"twice", b"twice", b"twice more", b"Query_2"]
LINES = [b"", b"  ", b"; a cat", b"# a cat", b"  ! a cat", b"//", b">?20", b">?unk100", b" >? 7", b">?"]
INSERTS = [b"-", b"----", b" ", b"\t", b"12", b".", b"?", b"*", b"X", b"N", b"U", b"\xc2\xa0", b"; a cat\n"]
# Nothing, only what blastn skips, only a gap, and letters that cannot be searched.
BODIES = [b"", b"EEEE", b">?30", b"N" * 30, b"X" * 30, b"A"]


def odd_fasta(rng, sequences, count, titles=TITLES, starts_bare=False):
    """`sequences` are of at least 80 letters."""
    lines = [] if starts_bare else [*rng.sample(LINES[:4], 1), b">first"]
    lines.append(sequences[0])
    for title in rng.sample(titles, count):
        lines.append(b">" + title)
        lines += [rng.choice(BODIES)] if rng.random() < 0.3 else _odd_lines(rng, rng.choice(sequences))
    text = b"\n".join(lines) + rng.choice([b"", b"\n", b"\n\n"])
    return text.replace(b"\n", rng.choice([b"\n", b"\r\n", b"\r"]))


def _odd_lines(rng, letters):
    width = rng.choice([40, 60, 10_000])
    for start in range(0, len(letters), width):
        line = letters[start : start + width]
        if rng.random() < 0.3:
            line = line[:30] + rng.choice(INSERTS) + line[30:]
        yield line.lower() if rng.random() < 0.2 else line
        if rng.random() < 0.2:
            yield rng.choice(LINES)
