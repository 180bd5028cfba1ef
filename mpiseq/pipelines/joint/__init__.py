"""Joint genotyping of a cohort's gVCFs."""
