"""The significance of an excess, local and global."""
