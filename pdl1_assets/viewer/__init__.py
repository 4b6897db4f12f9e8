"""The review pages: a worklist, and a viewer that shows why a slide got its score."""
