"""Colours. A tier has the same colour in the light and dark themes, in labels and in charts."""

from pathlib import Path

from tierwatch.vocabulary import Tier

ASSETS = Path(__file__).with_name("assets")

TIER_COLOURS = {
    Tier.T0: "#94a3b8",
    Tier.T1: "#38a3dc",
    Tier.T2: "#1fb39b",
    Tier.T3: "#e7b416",
    Tier.T4: "#f0701f",
    Tier.T5: "#d6204b",
}
# Chart lines that do not stand for a tier use these colours, which no tier has.
SERIES_COLOURS = ["#6366f1", "#c06be0", "#8b9a3c", "#a1785c", "#64748b"]

STREAMLIT_THEME: dict[str, object] = {
    "theme.baseFontSize": 15,
    "theme.baseRadius": "0.5rem",
    "theme.headingFontSizes": ["1.75rem", "1.15rem", "1.05rem", "1rem", "1rem", "1rem"],
    "theme.headingFontWeights": [700, 600, 600, 600, 600, 600],
    "theme.showWidgetBorder": True,
    "theme.showSidebarBorder": True,
    "theme.light.primaryColor": "#4f46e5",
    "theme.light.backgroundColor": "#ffffff",
    "theme.light.secondaryBackgroundColor": "#f6f7fa",
    "theme.light.textColor": "#1b2130",
    "theme.light.borderColor": "#e0e3ea",
    "theme.dark.primaryColor": "#6d70f3",
    "theme.dark.backgroundColor": "#11141b",
    "theme.dark.secondaryBackgroundColor": "#191d27",
    "theme.dark.textColor": "#e4e7ee",
    "theme.dark.borderColor": "#2c3240",
}


def tier_label(tier: Tier) -> str:
    return f"{tier} {tier.meaning}"


def stylesheet() -> str:
    tiers = "".join(f".tw .{tier} {{ --tone: {colour} }}" for tier, colour in TIER_COLOURS.items())
    return f"<style>{(ASSETS / 'dashboard.css').read_text()}{tiers}</style>"
