"""From fields to calls: fitting, saving and applying a model."""
