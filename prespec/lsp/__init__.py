"""The language server. See docs/editors.md."""
