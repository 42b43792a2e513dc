"""The window and all that surrounds a page: menus, the strip, the list of photos, exports."""
