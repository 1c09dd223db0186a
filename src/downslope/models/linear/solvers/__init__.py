"""The methods that propose points: proximal Newton, and two for losses with corners."""
