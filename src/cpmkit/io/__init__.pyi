from .atlases.reading import load_atlas as load_atlas
from .connectomes.reading import read_connectomes as read_connectomes
from .masks import read_masks as read_masks
from .phenotypes import read_phenotypes as read_phenotypes
from .study import match_subjects as match_subjects
from .study import read_study as read_study
from .viewers import write_viewer_files as write_viewer_files
