"""The Lark grammar of the .pde language."""
