from support.laboratories import lab, model_file, train

__all__ = ["lab", "model_file", "train"]
