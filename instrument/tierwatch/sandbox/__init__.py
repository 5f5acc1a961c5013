"""Makes the operating system enforce a policy's zones, through bubblewrap.

`zones` and `credentials` say which paths get which access, `layout` turns that into mounts, and
`running` starts the command in them.
"""
