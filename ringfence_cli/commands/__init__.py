"""One module a command. Each only parses, calls and prints."""
