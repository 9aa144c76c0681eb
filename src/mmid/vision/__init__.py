"""Face detection at several scales, selection and rejection, alignment and tracking."""
