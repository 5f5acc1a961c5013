"""Loads the policy, tries a new one on stored calls, and suggests one."""
