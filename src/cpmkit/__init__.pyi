from . import io as io
from . import planning as planning
from . import report as report
from . import simulate as simulate
from .analysis.model import Model as Model
from .api import ManyResults as ManyResults
from .api import Result as Result
from .api import analyze as analyze
from .api import analyze_many as analyze_many
from .api import apply as apply
from .api import load as load
from .comparison import Comparison as Comparison
from .comparison import compare as compare
from .errors import InputError as InputError
from .estimators import CPMClassifier as CPMClassifier
from .estimators import CPMRegressor as CPMRegressor
from .estimators import CPMTransformer as CPMTransformer
from .options import Options as Options

__version__: str
