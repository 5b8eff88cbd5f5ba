"""Step four: names the cause of each growth that has its verdict, and says what fixes it.

A ruling enters, and a finding leaves. A cause adds only words: it changes no rate and no verdict.
`findings.py` picks the module for the kind of growth.
"""
