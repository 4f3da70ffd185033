"""What every kind of step, check, source and audit rule must do. A new table row is tested at once."""
