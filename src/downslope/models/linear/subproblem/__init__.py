"""A step of Newton's method: the minimum of a quadratic model plus the penalty."""
