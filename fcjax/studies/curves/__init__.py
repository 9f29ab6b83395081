"""The preset `polarisation`: where in the polarisation curve the loss is."""
