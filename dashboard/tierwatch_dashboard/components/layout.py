"""Headings."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator


def title(name: str) -> DeltaGenerator:
    """A page's title. Use it in a `with` statement to put controls on its right."""
    line = st.container(horizontal=True, vertical_alignment="center")
    line.title(name, anchor=False)
    return line


def section(name: str) -> DeltaGenerator:
    line = st.container(horizontal=True, vertical_alignment="center")
    line.header(name, anchor=False)
    return line
