"""How a table's rows and columns become the X and y that models see."""
