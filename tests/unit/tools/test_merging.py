"""Several files of alignments as one sample."""

import shutil

import pysam
import pytest

from mpiseq.errors import InputError
from mpiseq.tools.ingesting import merging


def bam(path, *lines):
    header = pysam.AlignmentHeader.from_text("\n".join(["@SQ SN:c LN:9", *lines, ""]).replace(" ", "\t"))
    pysam.AlignmentFile(path, "wb", header=header).close()
    return path


def test_read_groups_are_joined_and_programs_keep_their_chains(tmp_path):
    paths = [
        bam(tmp_path / f"{lane}.bam", f"@RG ID:{lane} SM:S", f"@PG ID:bwa CL:{lane}", "@PG ID:sort PP:bwa")
        for lane in "ab"
    ]
    (files,) = merging.inspect_by_sample(paths, None, None).values()
    assert [group.id for group in merging.merged_sample(files).read_groups] == ["a", "b"]
    assert merging.merged_header_lines(files)[2:] == ["@PG\tID:bwa-2\tCL:b", "@PG\tID:sort-2\tPP:bwa-2"]


def test_files_are_not_one_sample_because_their_names_are_alike(tmp_path):
    paths = [bam(tmp_path / f"aligned.{kind}", f"@CO {kind}") for kind in ("bam", "BAM")]
    with pytest.raises(InputError, match="no SM tag says"):
        merging.inspect_by_sample(paths, None, None)
    assert len(merging.inspect_by_sample(paths, None, "S")["S"]) == 2


def test_a_copy_and_two_read_groups_of_one_id_are_refused(tmp_path):
    paths = [bam(tmp_path / f"{library}.bam", f"@RG ID:1 SM:S LB:{library}") for library in "ab"]
    with pytest.raises(InputError, match="different read groups with the ID '1'"):
        merging.merged_sample(merging.inspect_by_sample(paths, None, None)["S"])
    shutil.copy(*paths)
    with pytest.raises(InputError, match="or a copy of it"):
        merging.inspect_by_sample(paths, None, None)
