"""An eval's result in the forms that people and other tools read."""
