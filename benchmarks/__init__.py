"""Times gramian against its peers and checks the answers. See docs/development.md."""
