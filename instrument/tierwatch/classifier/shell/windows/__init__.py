"""Reads PowerShell and cmd.exe, and hands their commands to the shell session."""
