"""Person recognition: gallery, classifier, fusion and speaker assignment."""
