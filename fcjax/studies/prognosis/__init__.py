"""One record's forecast and life: the main job, `prognosis`, `apply` and their like."""
