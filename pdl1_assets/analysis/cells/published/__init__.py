"""The stages of Yan et al. (2024) that detect, segment and classify cells, as published."""
