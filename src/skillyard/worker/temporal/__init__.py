"""Dispatches a cluster's runs. Nothing imports it unless the settings name a Temporal."""
