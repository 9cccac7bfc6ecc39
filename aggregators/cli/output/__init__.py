"""Results as tables, exports and pages, and the gates on them."""
