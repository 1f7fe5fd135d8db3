"""The incremental item graph of Schmitt and Spinosa (2020)."""
