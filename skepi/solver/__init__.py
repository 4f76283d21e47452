"""Maximum likelihood for any family, with the strata absorbed.

``layout.fit_design`` chooses how to store the information. ``fit.fit_glm`` is the dense case: it
makes the columns orthonormal (``basis``) and calls ``newton.maximise``. A search uses
``candidates.best_candidate`` to choose a column to add to a fit.
"""
