"""The one trainer that every learned model shares."""
