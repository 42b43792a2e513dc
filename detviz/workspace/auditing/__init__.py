"""Going through suspect labels, and the advice that rests on them."""
