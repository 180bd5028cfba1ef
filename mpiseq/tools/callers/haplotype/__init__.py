"""Our own caller: local assembly, a pair-HMM, and genotypes over haplotypes. The method is in native/."""
