"""The transport map: which fields keep their meaning in another laboratory."""
