"""Puts a diagnosis into words, and lays them out.

A `Diagnosis` enters, or the `ChartData` around one. outline.py decides what is said. Terminal text,
Markdown, a web page, JSON, the `stanch top` screen, live alarms and webhook bodies leave.
"""
