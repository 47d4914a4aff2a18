"""One module a command. Each defines `command`, and imports anything heavy inside it."""
