"""What release 0.1.0 offered keeps working, and what it stored keeps opening.

inputs/ is a project for that release, and format1/ is what the release made of it, written by record.py.
When a test here fails, mend kitbuild and leave both as they are.
"""
