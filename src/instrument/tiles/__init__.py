"""Reading tiles past the guard, and measuring many of them."""
