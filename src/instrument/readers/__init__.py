"""Labels from readers: a blinded pack goes out, and the forms that come back are merged."""
