"""Storage that many machines share. Nothing imports it unless the settings name a cluster."""
