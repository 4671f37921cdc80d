"""Exports of annotation tools, with one module for each tool."""
