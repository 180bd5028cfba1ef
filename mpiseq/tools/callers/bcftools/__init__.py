"""The bcftools inside pysam: `mpileup --indels-cns | call -mv`, run only where a call is possible."""
