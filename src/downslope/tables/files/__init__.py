"""What any reading or writing of a file needs: limits, atomic writes and safe CSV."""
