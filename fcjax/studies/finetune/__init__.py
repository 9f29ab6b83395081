"""The preset `finetune`: the pretrained network, trained further on a user's records."""
