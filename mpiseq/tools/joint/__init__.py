"""Joint genotyping: from the gVCFs of many samples to the lines of one VCF."""
