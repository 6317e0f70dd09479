"""The download stage: fetch and resize the items that are URLs, into stores that the resize stage copies from."""
