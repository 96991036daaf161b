"""What runs in the Python process of a .py plugin. plugins/python is the other end."""
