"""The sections of one record's report."""
