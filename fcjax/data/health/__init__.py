"""From steps to a record, as of one hour."""
