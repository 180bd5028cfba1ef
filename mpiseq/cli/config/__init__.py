"""Options from TOML files. They become words of the command line, so any option of any command has a key."""
