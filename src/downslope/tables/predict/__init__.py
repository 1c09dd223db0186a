"""What a model keeps in order to predict: its reading rules, its fitted range, intervals, and the way back."""
