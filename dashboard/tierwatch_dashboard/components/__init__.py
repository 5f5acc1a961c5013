"""The views, forms and controls that several pages share."""
